#!/bin/sh
# Installs bubblewrap in .tools/, with micromamba.
set -eu
cd "$(dirname "$0")/../.."
rm -rf .tools/bubblewrap
micromamba create --yes --quiet --prefix "$PWD/.tools/bubblewrap" --override-channels --channel conda-forge bubblewrap
mkdir -p .tools/bin
ln -sf ../bubblewrap/bin/bwrap .tools/bin/bwrap
