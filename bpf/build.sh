#!/usr/bin/env bash
# Lints and compiles the gate's kernel program into the object that the agent carries. With --check, it
# fails if that object is not what the source gives.
#
# Rust ships no `core` for BPF, so this fetches Rust's source: with micromamba, or else with rustup.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
object=src/agent/gate/program.o
# Another compiler may give other bytes, so the object is that of the oldest Rust that the project supports.
version=$(grep -oP '^rust-version = "\K[^"]+' Cargo.toml).0
[[ $(rustc --version) == "rustc $version "* ]] || export RUSTUP_TOOLCHAIN=$version
work=${CARGO_TARGET_DIR:-target}/bpf-$version
mkdir -p "$work"

library=$(rustc --print sysroot)/lib/rustlib/src/rust/library
if [[ ! -d $library ]] && command -v micromamba >/dev/null; then
  library=$work/source/lib/rustlib/src/rust/library
  [[ -d $library ]] ||
    micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$work/source" "rust-src=$version"
elif [[ ! -d $library ]]; then
  rustup component add rust-src clippy rustfmt
fi

# Rust's own BPF target leaves the last step to bpf-linker. The program is one function, which needs no linker.
export RUSTC_BOOTSTRAP=1
rustc -Zunstable-options --print target-spec-json --target bpfel-unknown-none |
  sed 's/"obj-is-bitcode": true/"obj-is-bitcode": false/' >"$work/bpf.json"
flags=(-Zunstable-options --target "$work/bpf.json" --edition 2024 --crate-type lib -Copt-level=3 -L "$work")
if [[ ! -f $work/libcompiler_builtins.rmeta ]]; then
  flags_of_core=("${flags[@]}" --emit metadata -Zalways-encode-mir --cap-lints allow --out-dir "$work")
  rustc "${flags_of_core[@]}" --crate-name core "$library/core/src/lib.rs"
  rustc "${flags_of_core[@]}" --crate-name compiler_builtins - \
    <<<'#![feature(compiler_builtins)] #![compiler_builtins] #![no_std]'
fi
rustfmt --check --edition 2024 bpf/gate.rs
clippy-driver "${flags[@]}" -Dwarnings --emit metadata --out-dir "$work" bpf/gate.rs
rustc "${flags[@]}" -Ccodegen-units=1 --emit "obj=$work/built.o" bpf/gate.rs

if [[ ${1-} == --check ]]; then
  cmp "$work/built.o" "$object" || { echo "$object is stale: run bpf/build.sh" >&2 && exit 1; }
else
  cp "$work/built.o" "$object"
fi
