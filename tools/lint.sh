# shellcheck shell=bash
#
# ./dev lint: formatters and linters, on the tests and tools too.

lint() {
	cd "$top" || exit
	local c_files=(*.c src/*.h {src/*,t/module}/*.{c,h}) headers file
	local perl_files=(t/*.pl t/monitoring/*.pl t/lib/*.pm bench/*.pl)
	local shell_files=(dev .ci/run tools/*.sh)

	need_packages libc6-dev clang-format clang-tidy perltidy libperl-critic-perl shellcheck shfmt
	if [ "${1:-}" = --fix ]; then
		clang-format -i "${c_files[@]}"
		perltidy -b -bext=/ "${perl_files[@]}"
		shfmt --write "${shell_files[@]}"
	fi

	clang-format --dry-run --Werror "${c_files[@]}"
	for file in "${perl_files[@]}"; do
		perltidy -st "$file" | diff -u "$file" -
	done
	shfmt --diff "${shell_files[@]}"

	headers=$("$(server local)" --includedir-server)
	printf '%s\n' "${c_files[@]}" | grep '\.c$' | xargs -P "$(nproc)" -I{} \
		clang-tidy --quiet {} -- -D_GNU_SOURCE -fno-caret-diagnostics -Isrc -isystem "$headers"
	perlcritic --quiet "${perl_files[@]}"
	shellcheck --external-sources --source-path=. --check-sourced dev .ci/run
}
