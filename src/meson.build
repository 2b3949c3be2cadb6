sources = files(
  'base/error.c', 'base/file.c', 'base/machine.c', 'base/memory.c', 'base/names.c',
  'base/h5.c', 'base/h5_filters.c', 'base/h5_write.c',
  'base/quantile.c', 'base/version.c',
  'settings/settings.c', 'settings/table.c', 'settings/values.c',
  'job/job.c', 'team/team.c',
  'store/checkpoint.c', 'store/engine.c', 'store/points.c', 'store/records.c', 'store/shelf.c',
  'store/store.c',
  'prepare/eigen.c', 'prepare/genes.c', 'prepare/pca.c', 'prepare/prepare.c', 'prepare/recipe.c',
  'prepare/statistics.c',
  'partition/arrange.c',
  'partition/batches.c', 'partition/kmeans.c', 'partition/neighbours.c', 'partition/regions.c',
  'partition/searcher.c', 'partition/shuffle.c', 'partition/subset.c',
  'weights/batch.c', 'weights/graph.c', 'weights/whole.c',
  'train/network.c', 'train/train.c',
  'refine/refine.c', 'refine/schedule.c',
  'model/load.c', 'model/match.c', 'model/place.c', 'model/write.c',
  'score/scores.c', 'score/tree.c',
  'run/fingerprint.c', 'run/fit.c', 'run/folder.c', 'run/info.c', 'run/neuralee.c', 'run/plan.c',
  'run/report.c', 'run/run.c', 'run/score.c', 'run/transform.c',
)
# Files that NES_EMBED builds in.
embedded = files('../configs/default.ini', '../configs/paper.ini')

subdir('read')

subdir('write')
subdir('plot')
subdir('finished')

subdir('simulate')

subdir('manifold')
subdir('select')

# The compiler does not see what the assembler includes, so base/embed.h includes this stamp.
embedded_stamp = custom_target('embedded_stamp',
  input: embedded, output: 'embedded_stamp.h', capture: true,
  command: ['sh', '-c', 'echo "/* $(cat "$@" | cksum) */"', 'sh', '@INPUT@'])

core = static_library('neuralee_core', sources, kernel_sources, embedded_stamp,
  link_whole: kernel_libraries,
  c_args: ['-Wa,-I' + meson.project_source_root()],
  include_directories: includes, dependencies: deps,
  gnu_symbol_visibility: 'hidden', pic: true)
core_dep = declare_dependency(link_with: core, include_directories: includes, dependencies: deps)

subdir('cli')
