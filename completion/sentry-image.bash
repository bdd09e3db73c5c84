# shellcheck shell=bash
# Bash completion for sentry-image. It reads the commands and their options from --help.

_sentry_image() {
	local program=${1/#\~/$HOME} line=${COMP_LINE:0:COMP_POINT} words choices
	local word=${line##* } # bash has split it at each colon
	read -ra words <<<"${line% *}"
	local command=${words[1]:-}

	if [[ $word = -* ]]; then
		choices=$("$program" ${command:+"$command"} --help 2>/dev/null | grep -oE -- ' --[a-z-]+')
	elif [[ ! $command ]]; then
		choices=$("$program" --help 2>/dev/null | sed -n 's/^  \([a-z][a-z]*\) .*/\1/p')
	elif [[ $command = @(pull|rm|save) && ${words[-1]} != -@(o|-output) ]]; then
		choices=$("$program" ls 2>/dev/null | sed -n '2,$s/^\([[:alnum:]][][[:alnum:]_.:/@-]*\) .*/\1/p')
	fi

	local choice typed=${word%"${word##*[:@]}"}
	COMPREPLY=()
	while read -r choice; do
		[[ $choice && $choice = "$word"* ]] && COMPREPLY+=("${choice#"$typed"}")
	done <<<"${choices:-}"
	return 0
}

complete -o default -F _sentry_image sentry-image
