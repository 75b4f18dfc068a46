#!/usr/bin/env bash
# Installs what the checks need, and runs them all. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/venv.sh ".[dev]"
export PATH="$PWD/.venv/bin:$PATH"
ruff check .
ruff format --check .
pyright
lint-imports
pytest "$@"
