sources += files('canvas.c', 'dots.c', 'image.c', 'palette.c', 'scatter.c')

# The pictures' font is built in: from conda-forge's package, or Debian's, Fedora's or Arch's.
fs = import('fs')
font = get_option('font')
conda_prefix = run_command('sh', '-c', 'printf %s "$CONDA_PREFIX"', check: true).stdout()
foreach folder : [conda_prefix + '/fonts', '/usr/share/fonts/truetype/dejavu',
                  '/usr/share/fonts/dejavu-sans-fonts', '/usr/share/fonts/dejavu',
                  '/usr/share/fonts/TTF']
  if font == '' and fs.is_file(folder / 'DejaVuSans.ttf')
    font = folder / 'DejaVuSans.ttf'
  endif
endforeach
assert(font != '', 'DejaVuSans.ttf is missing: install fonts-dejavu-core, or set -Dfont=FILE')
embedded += files(font)
configure_file(output: 'font.h', configuration: {'NES_FONT_PATH': '"@0@"'.format(font)})
