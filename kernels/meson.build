levels = {'portable': []}
if host_machine.cpu_family() == 'x86_64'
  levels += {
    'avx2': ['-mavx2', '-mfma', '-mbmi', '-mpopcnt'],
    'avx512': ['-mavx512f', '-mavx512dq', '-mavx512vl', '-mavx512bw', '-mfma', '-mbmi', '-mpopcnt'],
  }
endif

kernel_libraries = []
foreach level, flags : levels
  kernel_libraries += static_library('kernels_' + level,
    'cpu/attract.c', 'cpu/calibrate.c', 'cpu/grid.c', 'cpu/lane.c', 'cpu/loss.c', 'cpu/multiply.c',
    'cpu/network.c', 'cpu/refine.c', 'cpu/search.c', 'cpu/sparse.c', 'cpu/strips.c', 'cpu/tiles.c',
    c_args: flags + ['-DNES_LEVEL=' + level],
    include_directories: includes, dependencies: dependency('openmp'),
    gnu_symbol_visibility: 'hidden', pic: true)
endforeach
kernel_sources = files('cpu/dispatch.c')

subdir('cuda')
