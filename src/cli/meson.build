cli_sources = files('arguments.c', 'commands.c', 'console.c', 'help.c', 'main.c', 'suggest.c')
