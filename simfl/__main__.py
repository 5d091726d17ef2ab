from simfl.cli import main_and_exit

main_and_exit()
