# shellcheck shell=bash
#
# What every ./dev command needs: messages, packages, a scratch directory, and
# a user that the server agrees to run as.

if [ "$(id -u)" = 0 ]; then
	cache=${MEMCTX_CACHE:-/var/cache/memctx_inspect}
	sudo=()
	unprivileged=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
else
	cache=${MEMCTX_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/memctx_inspect}
	sudo=(sudo)
	unprivileged=()
fi

say() { printf '%s\n' "$*" >&2; }

die() {
	say "dev: $*"
	exit 1
}

# Run a command, and show its output only if it fails.
quietly() {
	"$@" >"$scratch/quiet.log" 2>&1 </dev/null && return
	tail -n 40 "$scratch/quiet.log" >&2
	die "failed: $*"
}

# Run apt-get as root, after one refresh of its lists.
apt_get() {
	if [ ! -e "$scratch/apt-updated" ]; then
		# An unreachable third-party source need not stop us.
		"${sudo[@]}" apt-get update >"$scratch/apt-updated" 2>&1 ||
			grep '^E:' "$scratch/apt-updated" >&2 || true
	fi
	quietly "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
		apt-get --yes --no-install-recommends "$@"
}

# Install those of the named Debian packages that are missing.  Elsewhere,
# name them and carry on: the step that needs a missing one will say so.
need_packages() {
	local package missing=()

	if ! command -v apt-get >/dev/null; then
		say "This needs your system's equivalent of: $*"
		return
	fi
	for package; do
		dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null |
			grep -qx installed || missing+=("$package")
	done
	[ ${#missing[@]} -gt 0 ] || return 0
	say "Installing ${missing[*]}"
	apt_get install "${missing[@]}"
}

# Unpack Debian packages into a directory.  Installing them would start services.
unpack_packages() {
	local deb

	apt_get check
	mkdir -p "$1"
	quietly env -C "$1" apt-get download "${@:2}"
	for deb in "$1"/*.deb; do
		dpkg-deb --extract "$deb" "$1"
	done
}

# Run a command as the user that owns the throwaway clusters.
as_server_user() {
	"${unprivileged[@]}" env HOME="$scratch" "$@"
}

give_to_server_user() {
	[ "$(id -u)" != 0 ] || chown -R nobody: "$@"
}

# Stop every cluster under the scratch directory, and remove it.
clean_up() {
	local pidfile pid

	trap '' INT TERM HUP
	while read -r pidfile; do
		pid=$(head -n 1 "$pidfile" 2>/dev/null) || continue
		# A cluster that was killed leaves its file; the pid may be another's.
		[ "$(readlink "/proc/$pid/cwd")" = "$(dirname "$pidfile")" ] || continue
		kill -QUIT "$pid" && tail --pid="$pid" -s 0.05 -f /dev/null
	done < <(find "$scratch" -name postmaster.pid 2>/dev/null)
	rm -rf "$scratch"
}

# Nothing of the caller's may point us at an existing cluster.
unset "${!PGH@}" "${!PGP@}" "${!PGD@}" "${!PGU@}" "${!PGS@}" "${!PGO@}"
export LC_ALL=C.UTF-8
# The server frees nothing at exit, and checks its own stack depth.
export ASAN_OPTIONS=detect_leaks=0:detect_stack_use_after_return=0:abort_on_error=1:quarantine_size_mb=4
umask 022
mkdir -p "$cache"
scratch=$(realpath "$(mktemp -d -t memctx.XXXXXX)")
chmod 755 "$scratch"
trap clean_up EXIT
trap 'exit 130' INT TERM HUP
