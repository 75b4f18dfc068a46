"""Lets launchers start moot, as in `accelerate launch -m moot.cli train`."""

from . import main

main()
