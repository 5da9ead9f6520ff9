#!/usr/bin/env bash
# Builds what is shipped, from a copy of the source, into CACHE/products. What is there is kept for
# as long as the source and the recipes stay the same.
#
# Usage: build.sh SOURCE CACHE images|binaries. The binaries come from the images' copy.
# It needs a mount namespace of its own, where it adds the folder MORE_OF_USR to /usr.
set -euo pipefail
shopt -s inherit_errexit
source=$1 cache=$2 product=$3
here=$(dirname "$(realpath "$0")")
products=$cache/products
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# shellcheck source=e2e/real/images.sh
. "$here/images.sh"

# Lists what a commit of everything would hold, or the named parts of it.
source_files() {
  git -C "$source" ls-files -z --cached --others --exclude-standard -- "$@" | sort -zu |
    while IFS= read -r -d '' file; do
      [[ ! -f $source/$file ]] || printf '%s\0' "$file"
    done
}

digest() {
  rustc --version
  cat "$here/build.sh" "$here/images.sh"
  source_files Cargo.{toml,lock} Dockerfile .dockerignore LICENSE charts crds examples/policy.rs src | (cd "$source" && xargs -0 sha256sum)
}

# With new timestamps: by those, cargo tells this source from the last one that it built.
clone() {
  mkdir -p "$products/clone"
  source_files | (cd "$source" && xargs -0 cp --parents --target-directory "$products/clone")
  cd "$products/clone"
  git init --quiet --initial-branch main
  git add --all
  git -c user.name=lab -c user.email=lab@lab.test -c commit.gpgsign=false commit --quiet --message Snapshot
  cargo fetch --locked
}

images() {
  cd "$products/clone"
  build_dockerfile --tag lab.test/node-recovery:latest .
  cp "$cache"/target/release/node-recovery{,-agent} "$products/"
  busybox_image
  fence_agent_image
  mount -t overlay -o "lowerdir=/usr:$MORE_OF_USR" overlay /usr
  postgres_image
  for name in node-recovery app fence-agents postgres; do
    save "lab.test/$name:latest" "$products/$name.tar"
  done
}

binaries() {
  local install=(cargo install --locked --force --target-dir "$cache/target")
  cd "$scratch"
  # Cargo may reuse what it compiled for the image, which had the same files.
  "${install[@]}" --root "$products/from-git" --git "file://$products/clone" node-recovery
  # Installing from the crate is the verification.
  cargo package --locked --no-verify --package node-recovery --target-dir package \
    --manifest-path "$products/clone/Cargo.toml"
  mkdir crate
  tar --extract --touch --strip-components 1 --directory crate --file package/package/*.crate
  # This shows that the crate is whole. Optimising the same source a second time would take minutes.
  "${install[@]}" --root "$products/from-crate" --path crate \
    --config profile.release.package.node-recovery.opt-level=0
}

mkdir -p "$cache"
exec 9>"$cache/lock"
flock 9
case $product in
images)
  wanted=$(digest | sha256sum)
  if [[ ! -f $products/digest || $(<"$products/digest") != "$wanted" ]]; then
    rm -rf "$products"
    clone
    images
    echo "$wanted" >"$products/digest"
  fi
  ;;
binaries)
  [[ -f $products/binaries.done ]] || binaries
  touch "$products/binaries.done"
  ;;
*) exit 2 ;;
esac
