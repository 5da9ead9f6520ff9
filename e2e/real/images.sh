# shellcheck shell=bash
# Makes images out of this machine's own files, so that the lab pulls nothing.
# The caller sets `cache`, and `scratch` to a folder that it will remove.
: "${cache:?}" "${scratch:?}"

buildah() {
  command buildah --root "$scratch/storage" --runroot "$scratch/run" --storage-driver vfs "$@"
}

# Prints the path of a new root file system.
new_root() {
  local root folder
  root=$(mktemp -d -p "$scratch")
  for folder in bin sbin lib lib64; do
    mkdir -p "$root/usr/$folder"
    ln -s "usr/$folder" "$root/$folder"
  done
  mkdir "$root/etc" "$root/tmp"
  chmod 755 "$root"
  chmod 1777 "$root/tmp"
  echo "$root"
}

# ROOT PATH...
copy_files() {
  local root=$1
  shift
  tar --create --dereference --hard-dereference --absolute-names "$@" |
    tar --extract --keep-directory-symlink --directory "$root" --transform 's,^/,,' --absolute-names
}

# ROOT PROGRAM...
copy_libraries() {
  local root=$1 libraries
  shift
  mapfile -t libraries < <(ldd "$@" | grep -oP '\s\K/\S+(?= \(0x)' | sort -u)
  copy_files "$root" "${libraries[@]}"
}

# NAME ROOT [OPTION OF buildah config]...
commit() {
  local name=$1 root=$2 container
  shift 2
  container=$(buildah from scratch)
  buildah add --quiet "$container" "$root" / >/dev/null
  buildah config --env PATH=/usr/sbin:/usr/bin "$@" "$container"
  buildah commit --quiet --rm "$container" "$name" >/dev/null
}

# NAME FILE
save() {
  rm -f "$2"
  buildah push --quiet "$1" "docker-archive:$2:$1"
}

# Prints the path of a new root file system that has a shell.
busybox_root() {
  local root applet
  root=$(new_root)
  cp "$(command -v busybox)" "$root/usr/bin/busybox"
  ! ldd "$root/usr/bin/busybox" &>/dev/null || copy_libraries "$root" "$root/usr/bin/busybox"
  for applet in sh sleep; do
    ln -s busybox "$root/usr/bin/$applet"
  done
  echo "$root"
}

# Both the pods' sandbox and their workload.
busybox_image() {
  commit lab.test/app:latest "$(busybox_root)" --cmd 'sleep 1000000'
}

postgres_image() {
  local root versions=(/usr/lib/postgresql/*) programs
  local home=${versions[-1]}
  root=$(busybox_root)
  programs=("$home"/bin/{postgres,initdb,pg_isready} "$home"/lib/{plpgsql,dict_snowball}.so)
  copy_files "$root" --exclude=man --exclude='*.dict' --exclude='*.affix' "${programs[@]}" "${home/lib/share}" \
    /usr/share/zoneinfo/UTC
  copy_libraries "$root" "${programs[@]}"
  echo 'postgres:x:999:999::/:/bin/sh' >"$root/etc/passwd"
  commit lab.test/postgres:latest "$root" --user 999:999 --env "PATH=$home/bin:/usr/bin"
}

fence_agent_image() {
  local root library modules=/usr/lib/python3/dist-packages
  root=$(new_root)
  library=$(/usr/bin/python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')
  copy_files "$root" --exclude='config-*' --exclude=test /bin/sh /bin/chmod /usr/bin/{python3,ipmitool} \
    /usr/sbin/fence_ipmilan /usr/share/fence "$library" "$modules"/{pexpect,ptyprocess,pycurl*.so}
  copy_libraries "$root" /bin/chmod /usr/bin/{python3,ipmitool} "$library"/lib-dynload/*.so "$modules"/pycurl*.so
  commit lab.test/fence-agents:latest "$root"
}

# The builder is empty: the toolchain and the C compiler are mounted into it. The runtime has what
# the default one has, CA certificates, and the libraries that a Rust program links to on glibc.
base_images() {
  local root
  commit lab.test/builder:latest "$(new_root)" --env "PATH=$toolchain/bin:/usr/bin" \
    --env "CARGO_HOME=$cargo_home" --env CARGO_NET_OFFLINE=true
  root=$(new_root)
  copy_files "$root" /etc/ssl/certs/ca-certificates.crt "$(realpath -s "$(cc -print-file-name=libm.so.6)")"
  copy_libraries "$root" "$toolchain/bin/cargo"
  commit lab.test/runtime:latest "$root"
}

# Takes the arguments of `docker build`. The paths are the host's, so cargo shares one target folder.
build_dockerfile() {
  local toolchain cargo_home=${CARGO_HOME:-$HOME/.cargo}
  toolchain=$(rustc --print sysroot)
  base_images
  mkdir -p "$cache/target"
  buildah bud --isolation chroot --pull-never \
    --build-arg BUILD_IMAGE=lab.test/builder:latest --build-arg RUNTIME_IMAGE=lab.test/runtime:latest \
    --volume /usr:/usr:ro --volume /etc/alternatives:/etc/alternatives:ro \
    --volume "$toolchain:$toolchain:ro" --volume "$cargo_home:$cargo_home" \
    --volume "$cache/target:/target" "$@"
}
