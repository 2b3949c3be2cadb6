# fast_float, which parses reals, is a C++ header; decimal.cpp is the bridge to it.
add_languages('cpp', native: false)
meson.get_compiler('cpp').check_header('fast_float/fast_float.h', required: true)

sources += files(
  'annotations.c', 'array.c', 'bounds.c', 'canonical.c', 'cell_names.c', 'chunks.c', 'columns.c',
  'convert.c', 'decimal.cpp', 'droplets.c', 'features.c', 'fetch.c', 'fields.c', 'h5ad.c', 'keep.c',
  'labels.c', 'layout.c', 'loom.c', 'market.c', 'market_lists.c', 'npy.c', 'open.c', 'part.c',
  'reorder.c', 'source.c', 'spool.c', 'stored.c', 'table.c', 'table_layout.c', 'tenx.c', 'text.c',
)
