/* Finds the file that a rank will run, and says why one cannot run. These calls may block on a file system.
 */
#pragma once

#include "lib/base/error.h"

/* Why a process did not start. */
struct failure {
    int status;   /* the exit status that this gives the job; 0: none */
    bool missing; /* there is no such program */
    struct error error;
};

/* Where `wdir`, which may be empty, leads from `start`. The caller frees the result. */
char *program_directory(const char *start, const char *wdir);
/* The list `first`, which may be empty, and then PATH's value, which may be NULL. The caller frees it. */
char *program_dirs(const char *first, const char *path);
bool program_check_directory(const char *directory, struct failure *failure);
/* Looks for `name` in `dirs` (a list like PATH) and then in `directory`, from which relative names
 * start. The caller frees the result. NULL on failure. */
char *program_find(const char *name, const char *dirs, const char *directory, struct failure *failure);
/* Refuses a script that exec would take, but whose Windows line ends make "#!/usr/bin/env" fail. */
bool program_check_script(const char *name, const char *file, struct failure *failure);
/* Whether the kernel's refusal of the file means that it is a script without "#!". Safe after vfork. */
bool program_is_text(const char *file);
/* Words the error with which exec has refused the file. */
void program_explain(const char *name, const char *file, int errnum, struct failure *failure);
