#!/bin/sh
# Installs the programs that `make test-runners` needs, in .tools/. It needs micromamba, and a C compiler for Rust.
# Maven, RSpec, PHPUnit and CMake are installed system-wide with apt-get if they are missing.
set -eu
cd "$(dirname "$0")/../.."
tools=$PWD/.tools
runners=$tools/runners

rm -rf "$runners"
mkdir -p "$tools/bin" "$runners/npm" "$runners/old-npm"

install_from_conda() {
    directory=$1
    shift
    micromamba create --yes --quiet --prefix "$runners/$directory" --override-channels --channel conda-forge "$@"
}

install_from_npm() {
    directory=$1
    shift
    PATH=$tools/bin:$PATH npm install --prefix "$runners/$directory" --no-package-lock --no-audit --no-fund --silent "$@"
}

install_from_conda new go-nocgo=1.26 nodejs=26 rust=1.96
for program in cargo go node npm npx rustc rustdoc; do
    ln -sf "../runners/new/bin/$program" "$tools/bin/$program"
done
install_from_npm npm eslint@10 jest@30 mocha@12 nx@22 turbo@2 typescript@7 vitest@5

install_from_conda gradle gradle=9 openjdk=21

# Maven runs offline, with Debian's builds of its plugins and of JUnit.
debian_packages="cmake junit4 libmaven-compiler-plugin-java libmaven-resources-plugin-java libsurefire-java
    default-jdk-headless make maven phpunit ruby-rspec"
# shellcheck disable=SC2086
if ! dpkg --status $debian_packages >/dev/null 2>&1; then
    sudo=$([ "$(id -u)" = 0 ] || echo sudo)
    $sudo apt-get update --quiet
    $sudo apt-get install --yes --quiet --no-install-recommends $debian_packages
fi

# The oldest versions that the injected reporters must support.
install_from_conda old nodejs=18 python=3.8 pip
"$runners/old/bin/python" -m pip install --quiet pytest==6.2.5
install_from_npm old-npm jest@27 mocha@9 vitest@1
