# shellcheck shell=bash
# Gets the Debian programs that the tests and the benchmark need. Sourced from the top of the repository.
#
# Installing slapd would start a service, so whatever is missing is only unpacked, under target/debian.
# That needs no root, and changes nothing outside that folder.

debian=$(realpath -m "${CARGO_TARGET_DIR:-target}/debian")

# provide PROGRAM:PACKAGE... leaves each program on the path.
provide() {
    local wanted missing=()
    # Chromium's own folder comes first, since its script in usr/bin works only where it is installed.
    export PATH="$PATH:/usr/sbin:$debian/root/usr/lib/chromium:$debian/root/usr/bin:$debian/root/usr/sbin"
    for wanted in "$@"; do
        command -v "${wanted%:*}" >/dev/null || missing+=("${wanted#*:}")
    done
    if ((${#missing[@]})); then
        unpack "${missing[@]}"
    fi
    find_libraries
}

# provide_packages PACKAGE... is for modules and plug-ins. Tests look for their files in $UNPACKED, then in /.
provide_packages() {
    local package missing=()
    export UNPACKED=$debian/root
    for package in "$@"; do
        if [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) != installed ]]; then
            [[ -e $debian/unpacked/$package ]] || missing+=("$package")
        fi
    done
    if ((${#missing[@]})); then
        unpack "${missing[@]}"
    fi
    find_libraries
}

provide_java() {
    if ! command -v javac >/dev/null; then
        provide_packages default-jdk-headless
        local jdk=("$debian"/root/usr/lib/jvm/java-*-openjdk-*/bin)
        export PATH="${jdk[0]}:$PATH"
    fi
}

# debian_python ARGUMENT... runs the Python that finds Debian's modules, whatever other is on the path.
debian_python() {
    PATH="$debian/root/usr/bin:/usr/bin" PYTHONPATH="$debian/root/usr/lib/python3/dist-packages" python3 "$@"
}

find_libraries() {
    local folder
    for folder in "$debian"/root{,/usr}/lib/*-linux-*{,/pulseaudio}; do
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
    mkdir -p "$debian"/{lists/partial,cache/archives/partial,packages,root,unpacked}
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

    # Some packages, Java's among them, link to their own files by absolute paths.
    local link target
    while IFS= read -r -d '' link; do
        target=$debian/root$(readlink "$link")
        if [[ -e $target ]]; then
            ln -sfnr "$target" "$link"
        fi
    done < <(find "$debian/root" -type l -lname '/*' -print0)
    (cd "$debian/unpacked" && touch "${needed[@]}")
}
