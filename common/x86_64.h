/* What seccomp profiles and messages call the guest's architecture, for trusted code. */
#pragma once

#define ARCH_SHOWN_NAME "x86-64"
#define ARCH_DOCKER_NAME "amd64"
#define ARCH_SECCOMP_NAME "SCMP_ARCH_X86_64"
