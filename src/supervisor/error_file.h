/* TORCHELASTIC_ERROR_FILE, into which PyTorch's @record writes a rank's exception. It tells the exception
 * sooner than standard error does, and also if that goes elsewhere. */
#pragma once

#include "lib/base/strv.h"
#include "supervisor/rank.h"

/* Names a file for the rank, under --torch-env, unless the user has named one. */
void error_file_put_env(const struct supervised_rank *rank, struct strv *env);
/* What the rank, which has ended, has recorded; or NULL. The caller frees it. */
LastWords *error_file_read(const struct supervised_rank *rank);
