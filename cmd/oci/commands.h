/* The commands. Each returns the exit status, or exits on an error. */
#pragma once

#include "cmd/oci/arguments.h"

#define OCI_VERSION "1.1.0"

command_main command_create, command_run, command_restore;
command_main command_checkpoint;
command_main command_exec;
command_main command_start, command_kill, command_pause, command_resume, command_update, command_delete;
command_main command_state, command_list, command_ps;
command_main command_events;
command_main command_spec, command_features;
command_main command_install;
