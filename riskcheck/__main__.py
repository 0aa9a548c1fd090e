import sys

from riskcheck.cli import program

sys.exit(program())
