/* The files by which PMIx tools find a launcher: $TMPDIR/tutti-UID/pmix.HOST.tool.PID. Tools search all that
 * is below their temporary directory. */
#pragma once

/* Writes this process's. If that cannot be done, tools do not find it. */
void tool_files_write(const char *text);
/* Removes this process's, and those of this host's launchers that have been killed. */
void tool_files_remove(void);
