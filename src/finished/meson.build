sources += files('attach.c', 'finished.c', 'gene.c', 'labels.c', 'plot.c')
