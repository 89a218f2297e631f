from .cli import main

main(prog_name="fp8ref")
