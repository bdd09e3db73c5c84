# shellcheck shell=bash
# Bash completion for sentry-run. It reads the options from --help. sentry-box's uses the first two functions too.

# Runs a command that prints help, and fills the caller's `names` and `value_of` with its options.
_sentry_read_options() {
	local line name
	while IFS= read -r line; do
		[[ $line =~ ^\ +((-.),\ +)?(--[a-z-]+)(\ ([A-Z][^ ]+|N)\ )? ]] || continue
		for name in ${BASH_REMATCH[2]} "${BASH_REMATCH[3]}"; do
			names+=("$name")
			value_of[$name]=${BASH_REMATCH[5]}
		done
	done < <("$@" 2>/dev/null)
}

# Sets the caller's `choices` to the arguments of compgen for the value of an option.
_sentry_choose_value() {
	case $1 in
	--platform) choices=(-W 'seccomp ptrace') ;;
	--pull) choices=(-W 'never missing always') ;;
	--jail) choices=(-W 'auto namespaces landlock none') ;;
	--tool) choices=(-c) ;;
	--secret)
		choices=(-e -S @)
		compopt -o nospace 2>/dev/null
		;;
	esac
}

_sentry_run() {
	local word=${COMP_WORDS[COMP_CWORD]} name names=() i
	local -A value_of=()
	_sentry_read_options "${1/#\~/$HOME}" --help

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
	elif [[ $option ]]; then
		_sentry_choose_value "$option"
	elif [[ $word = -* ]]; then
		choices=(-W "${names[*]}")
	else
		choices=(-c)
	fi
	mapfile -t COMPREPLY < <(compgen "${choices[@]}" -- "$word")
}

complete -o filenames -F _sentry_run sentry-run
