# shellcheck shell=bash
# Bash completion for sentry-run. It reads the options from --help.

_sentry_run() {
	local word=${COMP_WORDS[COMP_CWORD]} line name names=() i
	local -A value_of=()
	while IFS= read -r line; do
		[[ $line =~ ^\ +((-.),\ +)?(--[a-z-]+)(\ ([A-Z][^ ]+|N)\ )? ]] || continue
		for name in ${BASH_REMATCH[2]} "${BASH_REMATCH[3]}"; do
			names+=("$name")
			value_of[$name]=${BASH_REMATCH[5]}
		done
	done < <("${1/#\~/$HOME}" --help 2>/dev/null)

	# Skip the options and their values, which bash has split at = and :.
	local option=
	for ((i = 1; i < COMP_CWORD; i++)); do
		name=${COMP_WORDS[i]}
		if [[ $name = [=:] ]]; then
			option=${option:-more}
		elif [[ $option ]]; then
			option=
		elif [[ $name = -- ]]; then
			i=$((i + 1))
			break
		elif [[ $name = -* ]]; then
			option=${value_of[$name]:+$name}
		else
			break
		fi
	done

	local choices=(-f)
	if ((i < COMP_CWORD)); then
		declare -F _command_offset >/dev/null && _command_offset "$i" && return
	elif [[ $option = --platform ]]; then
		choices=(-W 'seccomp ptrace')
	elif [[ $option = --pull ]]; then
		choices=(-W 'never missing always')
	elif [[ $option = --jail ]]; then
		choices=(-W 'auto namespaces landlock none')
	elif [[ $option = --secret ]]; then
		choices=(-e -S @)
		compopt -o nospace 2>/dev/null
	elif [[ ! $option && $word = -* ]]; then
		choices=(-W "${names[*]}")
	elif [[ ! $option || $option = --tool ]]; then
		choices=(-c)
	fi
	mapfile -t COMPREPLY < <(compgen "${choices[@]}" -- "$word")
}

complete -o filenames -F _sentry_run sentry-run
