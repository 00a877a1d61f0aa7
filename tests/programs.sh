# shellcheck shell=bash
# Gets the Debian programs that the tests and the benchmark need. Sourced from the top of the repository.
#
# Installing slapd would start a service, so whatever is missing is only unpacked, under target/debian.
# That needs no root, and changes nothing outside that folder.

debian=$(realpath -m "${CARGO_TARGET_DIR:-target}/debian")

# provide PROGRAM:PACKAGE... leaves each program on the path.
provide() {
    local wanted missing=()
    export PATH="$PATH:/usr/sbin:$debian/root/usr/bin:$debian/root/usr/sbin"
    for wanted in "$@"; do
        command -v "${wanted%:*}" >/dev/null || missing+=("${wanted#*:}")
    done
    if ((${#missing[@]})); then
        unpack "${missing[@]}"
    fi

    local folder
    for folder in "$debian"/root{,/usr}/lib/*-linux-*; do
        if [[ -d $folder ]]; then
            export LD_LIBRARY_PATH="$folder${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        fi
    done
}

# unpack PACKAGE... also unpacks those of their dependencies that are not installed.
unpack() {
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian, so please install these yourself: $*" >&2
        return 1
    fi
    echo "Unpacking $* into $debian" >&2
    rm -rf "$debian/packages"
    mkdir -p "$debian"/{lists/partial,cache/archives/partial,packages,root}
    # Package lists of its own, since the system's may be empty or stale, and only root can update those.
    local apt=(apt-get -qq -o "Dir::State::Lists=$debian/lists" -o "Dir::Cache=$debian/cache")
    "${apt[@]}" update >&2

    local plan needed package
    plan=$("${apt[@]}" install --simulate --reinstall --no-install-recommends "$@")
    mapfile -t needed < <(awk '$1 == "Inst" { print $2 }' <<<"$plan")
    (cd "$debian/packages" && "${apt[@]}" download "${needed[@]}" >&2)
    for package in "$debian"/packages/*.deb; do
        dpkg -x "$package" "$debian/root"
    done
}
