#!/usr/bin/env bash
# Installs the last commit from a wheel and from a git URL, and runs the catalogue outside the checkout.
set -euo pipefail
python=$1
checkout=$(git rev-parse --show-toplevel)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

git clone --quiet "$checkout" source
"$python" -m venv environment
pip=(environment/bin/python -m pip --quiet --disable-pip-version-check)
"${pip[@]}" wheel --no-deps --wheel-dir wheels ./source
rm -rf source

for origin in wheels/*.whl "git+file://$checkout"; do
    "${pip[@]}" install "$origin"
    environment/bin/certlm verify | tail -n 1
    "${pip[@]}" uninstall --yes certlm
done
