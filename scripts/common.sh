# shellcheck shell=bash
# Sourced by the other scripts: installing what is missing, and building. All chatter goes to stderr.

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)
build=${BUILD_DIR:-$root/build}

# Each need is PROGRAM:PACKAGE or /FILE:PACKAGE, with Debian's name for the package.
build_needs=(cc:gcc /usr/include/stdio.h:libc6-dev meson:meson ninja:ninja-build pkg-config:pkg-config
	python3:python3 /usr/include/seccomp.h:libseccomp-dev /usr/include/uthash.h:uthash-dev
	/usr/include/liburing.h:liburing-dev /usr/include/jansson.h:libjansson-dev
	/usr/include/git2.h:libgit2-dev /usr/include/sha1.h:libmd-dev /usr/include/zlib.h:zlib1g-dev
	/usr/include/archive.h:libarchive-dev /usr/include/x86_64-linux-gnu/curl/curl.h:libcurl4-openssl-dev
	/usr/include/openssl/evp.h:libssl-dev /usr/include/nghttp2/nghttp2.h:libnghttp2-dev
	/usr/share/llhttp/llhttp.c:node-llhttp /usr/include/zstd.h:libzstd-dev)

as_root() {
	if [ "$(id -u)" = 0 ]; then
		"$@"
	elif [ -t 2 ]; then
		sudo "$@"
	else
		sudo -n "$@"
	fi
}

# Installs the packages of those needs that are not met. Fails, and says what to install, if it cannot.
install_missing() {
	local need missing=()
	for need; do
		case $need in
		/*) [ -e "${need%:*}" ] ;;
		*) command -v "${need%:*}" >/dev/null ;;
		esac || missing+=("${need#*:}")
	done
	[ ${#missing[@]} = 0 ] && return
	echo "installing ${missing[*]}"
	as_root apt-get update -qq || true # the lists that it has may do
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
		-o DPkg::Lock::Timeout=120 "${missing[@]}" && return
	echo "cannot install packages; as root, run: apt-get install ${missing[*]}"
	return 1
} >&2 </dev/null

# The TypeScript client's compiler and linter, and the MCP client that its tests use. Some builds of Node.js bring npm.
install_node_modules() {
	local folder=$root/clients/typescript
	[ "$folder/node_modules/.package-lock.json" -nt "$folder/package-lock.json" ] && return
	install_missing node:nodejs && install_missing npm:npm &&
		npm ci --prefix "$folder" --ignore-scripts --no-audit --no-fund --loglevel error
} >&2 </dev/null

# build TARGET [-DOPTION=VALUE...]: silent when there is nothing to do.
build() (
	local target=$1 option
	shift
	install_missing "${build_needs[@]}" || exit
	mkdir -p "$build" && exec 9>"$build/lock" && flock 9 || exit
	[ -f "$build/build.ninja" ] || meson setup "$build" "$root" "$@" || exit
	for option; do
		option=${option#-D}
		grep -qx "${option/=/ = }" "$build/meson-private/cmd_line.txt" || meson configure "$build" "-D$option" || exit
	done
	ninja -C "$build" -n "$target" | grep -q 'no work to do' || ninja -C "$build" -j "$(nproc)" "$target"
) >&2 </dev/null

# build_variant asan|tsan|coverage: an instrumented build, by clang, in that folder of the ordinary one.
build_variant() (
	local options=(-Dtests=true -Doptimization=1 -Db_lundef=false)
	case $1 in
	asan) options+=("-Db_sanitize=address,undefined" -Dfuzzers=true) ;;
	tsan) options+=(-Db_sanitize=thread) ;;
	coverage) options+=(-Dcoverage=true) ;;
	esac
	install_missing clang:clang llvm-symbolizer:llvm /usr/share/doc/libclang-rt-dev:libclang-rt-dev \
		/usr/include/check.h:check || exit
	CC=clang build=$build/$1 build all "${options[@]}"
)
