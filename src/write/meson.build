sources += files('columns.c', 'csv.c', 'h5ad.c', 'page.c', 'reported.c', 'results.c')
embedded += files('page.html', 'page.js', 'page_text.js')
