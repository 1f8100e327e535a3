/* Finds Python's traceback in what a rank has written. */
#pragma once

/* The exception of the last traceback in `errors`, as in "KeyError: 'mesh'", or NULL. The caller frees it. */
char *traceback_exception(const char *errors);
