# shellcheck shell=bash
# Bash completion for sentry-box. It reads the commands and their options from --help, and the boxes from ls.

# The file beside this one. Both lose their .bash when they are installed.
# shellcheck source=/dev/null
. "${BASH_SOURCE[0]%sentry-box*}sentry-run${BASH_SOURCE[0]##*sentry-box}"

_sentry_box() {
	local program=${1/#\~/$HOME} word=${COMP_WORDS[COMP_CWORD]} command=${COMP_WORDS[1]} name names=() i
	if ((COMP_CWORD == 1)); then
		mapfile -t COMPREPLY < <(compgen -W "$("$program" --help | sed -n 's/^  \([a-z]\+\) .*/\1/p')" -- "$word")
		return
	fi
	local -A value_of=()
	_sentry_read_options "$program" "$command" --help

	# Count the operands, and skip the values of options. Bash has split the words at = and :.
	local option='' operands=0
	for ((i = 2; i < COMP_CWORD; i++)); do
		name=${COMP_WORDS[i]}
		if [[ $name = [=:] ]]; then
			option=${option:-more}
		elif [[ $option ]]; then
			option=
		elif [[ $name = -* ]]; then
			option=${value_of[$name]:+$name}
		else
			operands=$((operands + 1))
		fi
	done

	local choices=(-f)
	if [[ $option ]]; then
		_sentry_choose_value "$option"
	elif [[ $command = exec ]] && ((operands)) && [[ $word != -* || operands -gt 1 ]]; then
		((operands > 1)) || choices=(-c)
	elif [[ $word = -* ]]; then
		choices=(-W "${names[*]}")
	elif [[ $command = cp ]]; then
		choices=(-f -W "$("$program" ls -q 2>/dev/null | sed 's/$/:/')")
	elif [[ $command = rm ]] || ((!operands)); then
		choices=(-W "$("$program" ls -q 2>/dev/null)")
	fi
	mapfile -t COMPREPLY < <(compgen "${choices[@]}" -- "$word")
	[[ ${COMPREPLY[0]} != *: ]] || compopt -o nospace 2>/dev/null
}

complete -o filenames -F _sentry_box sentry-box
