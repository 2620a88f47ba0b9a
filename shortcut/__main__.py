from shortcut.cli.main import run_program

run_program()
