/* The list of git's harmless settings. Any key that is not on it counts as harmful. */
#include "host/protection/harmless.h"

#include <stdio.h>

#include <fnmatch.h>

#include "common/types.h"

/* As patterns, with a space after each. A key's last part never has a dot, so a * stands only for a
 * subsection. */
/* clang-format off */
static const char plain_keys[] =
	"advice.* blame.ignorerevsfile blame.markignoredlines blame.markunblamablelines color.* column.* "
	"branch.autosetupmerge branch.autosetuprebase branch.sort branch.*.description branch.*.merge "
	"branch.*.rebase branch.*.gh-merge-base branch.*.vscode-merge-base checkout.defaultremote "
	"commit.gpgsign commit.verbose core.abbrev core.autocrlf core.bare core.commitgraph core.compression "
	"core.eol core.filemode core.fsync core.ignorecase core.logallrefupdates core.longpaths "
	"core.precomposeunicode core.preloadindex core.quotepath core.repositoryformatversion core.safecrlf "
	"core.sharedrepository core.sparsecheckout core.sparsecheckoutcone core.splitindex core.symlinks "
	"core.trustctime core.untrackedcache core.whitespace diff.algorithm diff.colormoved diff.renames "
	"extensions.objectformat extensions.refstorage extensions.relativeworktrees extensions.worktreeconfig "
	"feature.manyfiles fetch.prune fetch.prunetags gc.auto gc.autodetach index.sparse index.version "
	"init.defaultbranch lfs.repositoryformatversion lfs.*.access lfs.*.locksverify log.date log.decorate "
	"maintenance.auto merge.conflictstyle merge.ff pack.threads pull.ff pull.rebase push.autosetupremote "
	"push.default push.followtags rebase.autosquash rebase.autostash rebase.updaterefs "
	"receive.denynonfastforwards remote.*.fetch remote.*.gh-resolved remote.*.mirror "
	"remote.*.partialclonefilter remote.*.promisor remote.*.prune remote.*.push remote.*.tagopt "
	"rerere.autoupdate rerere.enabled submodule.active submodule.recurse submodule.*.active "
	"submodule.*.branch submodule.*.ignore tag.gpgsign tag.sort uploadpack.allowfilter "
	"user.email user.name user.useconfigonly ";

static const char url_keys[] = "remote.*.url remote.*.pushurl submodule.*.url ";

/* Git takes a URL wherever it takes the name of a remote. */
static const char remote_keys[] = "branch.*.remote branch.*.pushremote remote.pushdefault ";

/* What an alias may stand for. For a word that is not its own, git looks for a program. */
static const char subcommands[] =
	"add am annotate apply archive bisect blame branch cat-file checkout cherry cherry-pick clean clone commit "
	"config describe diff fetch format-patch fsck gc grep help init log ls-files ls-remote ls-tree merge "
	"merge-base mv notes pull push range-diff rebase reflog remote reset restore rev-list rev-parse revert rm "
	"shortlog show show-branch show-ref sparse-checkout stash status submodule switch tag version worktree ";
/* clang-format on */

static bool is_listed(const char *list, const char *key)
{
	for (size_t length; *list; list += length + 1) {
		char pattern[64];
		length = strcspn(list, " ");
		snprintf(pattern, sizeof pattern, "%.*s", (int)length, list);
		if (!fnmatch(pattern, key, 0))
			return true;
	}
	return false;
}

/* For any other transport git runs a helper, and ext:: runs the rest of the URL. */
static bool url_is_harmless(const char *url)
{
	static const char schemes[] = "file git git+ssh http https ssh ssh+git ";
	char scheme[16];
	size_t length = strcspn(url, ":/");
	if (*url == '-' || !strncmp(url + length, "::", strlen("::")))
		return false;
	if (strncmp(url + length, "://", strlen("://")) != 0)
		return true;
	snprintf(scheme, sizeof scheme, "%.*s", (int)length, url);
	return is_listed(schemes, scheme) && url[length + strlen("://")] != '-';
}

static bool has_control_character(const char *text)
{
	for (; *text; text++)
		if ((unsigned char)*text < ' ' && *text != '\n' && *text != '\t')
			return true;
	return false;
}

bool git_key_takes_url(const char *key)
{
	return is_listed(url_keys, key) || is_listed(remote_keys, key);
}

bool git_setting_is_harmless(const char *key, const char *value)
{
	if (has_control_character(key) || has_control_character(value))
		return false;
	if (git_key_takes_url(key))
		return url_is_harmless(value) && !strchr(value, '\n');
	if (is_listed("submodule.*.update ", key))
		return *value != '!';
	if (is_listed("alias.* ", key))
		return is_listed(subcommands, value);
	return is_listed(plain_keys, key);
}
