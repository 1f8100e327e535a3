/* Placeholders, as Python's string.Template writes them. */
#pragma once

/* `text` with `value` in place of each ${name} and $name. The caller frees it. */
char *template_fill(const char *text, const char *name, const char *value);
