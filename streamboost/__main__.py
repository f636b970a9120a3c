"""`python -m streamboost`."""

from streamboost.cli.main import main

main(prog_name="streamboost")
