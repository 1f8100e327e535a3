/* Tells the files that were copied into a tree from the results that programs then made there. A manifest,
 * taken before the programs start, describes each copy. A file is still a copy if it has the same name,
 * inode, times and contents, and no symbolic link in the tree leads to it. Every other file is a result. */
#pragma once

#include <stddef.h>

/* Returns the manifest of what is in `tree` now, as hexadecimal digits. The caller frees it. */
char *copies_describe(const char *tree);
/* Returns how many results there are. If any, `first` names one, relative to `tree`; the caller frees it. */
size_t copies_count_results(const char *tree, const char *manifest, char **first);
/* Removes the copies, Python's caches, and the directories that are then empty, `tree` included. */
void copies_remove(const char *tree, const char *manifest);
