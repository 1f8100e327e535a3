#include "supervisor/pmix/elf.h"

#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/vec.h"

bool image_open(struct image *image, const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    void *data = MAP_FAILED;
    struct stat about;

    *image = (struct image){0};
    if (fd < 0)
        return false;
    if (fstat(fd, &about) == 0 && S_ISREG(about.st_mode))
        data = mmap(NULL, about.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (data != MAP_FAILED)
        *image = (struct image){data, about.st_size};
    return data != MAP_FAILED;
}

void image_close(struct image *image)
{
    if (image->data)
        munmap((void *)image->data, image->size);
    *image = (struct image){0};
}

static bool image_copy(const struct image *image, uint64_t offset, void *to, size_t size)
{
    if (offset > image->size || size > image->size - offset)
        return false;
    memcpy(to, image->data + offset, size);
    return true;
}

/* "" if there is none. */
static const char *image_text(const struct image *image, uint64_t offset)
{
    return offset < image->size && memchr(image->data + offset, 0, image->size - offset)
               ? image->data + offset
               : "";
}

static bool read_at(FILE *file, uint64_t offset, void *to, size_t size)
{
    return fseeko(file, (off_t)offset, SEEK_SET) == 0 && fread(to, size, 1, file) == 1;
}

/* "" if there is none. The caller frees it. */
static char *text_at(FILE *file, uint64_t offset)
{
    char *text = NULL;

    if (fseeko(file, (off_t)offset, SEEK_SET) == 0 && getdelim(&text, &(size_t){0}, '\0', file) > 0)
        return text;
    free(text);
    return xstrdup("");
}

/* The first segment of that type, or for PT_LOAD the one that holds `address`. */
static bool find_segment(FILE *file, const ElfW(Ehdr) * header, uint32_t type, uint64_t address,
                         ElfW(Phdr) * segment)
{
    for (size_t i = 0; i < header->e_phnum; i++) {
        if (i ? fread(segment, sizeof *segment, 1, file) != 1
              : !read_at(file, header->e_phoff, segment, sizeof *segment))
            break;
        if (segment->p_type == type && (type != PT_LOAD || address - segment->p_vaddr < segment->p_filesz))
            return true;
    }
    return false;
}

static void read_dynamic(FILE *file, const ElfW(Ehdr) * header, struct dynamic *dynamic)
{
    VEC(ElfW(Dyn)) entries = {0};
    uint64_t strings = UINT64_MAX;
    ElfW(Phdr) table, load;
    ElfW(Dyn) next;

    if (!find_segment(file, header, PT_DYNAMIC, 0, &table) ||
        fseeko(file, (off_t)table.p_offset, SEEK_SET) != 0)
        return;
    while (entries.count < table.p_filesz / sizeof next && fread(&next, sizeof next, 1, file) == 1 &&
           next.d_tag != DT_NULL)
        VEC_PUSH(&entries, next);
    VEC_EACH (entry, &entries)
        if (entry->d_tag == DT_STRTAB && find_segment(file, header, PT_LOAD, entry->d_un.d_ptr, &load))
            strings = entry->d_un.d_ptr - load.p_vaddr + load.p_offset;
    VEC_EACH (entry, &entries) {
        if (strings == UINT64_MAX)
            break;
        if (entry->d_tag == DT_NEEDED)
            strv_take(&dynamic->needed, text_at(file, strings + entry->d_un.d_val));
        else if (entry->d_tag == DT_RPATH && !dynamic->rpath)
            dynamic->rpath = text_at(file, strings + entry->d_un.d_val);
        else if (entry->d_tag == DT_RUNPATH && !dynamic->runpath)
            dynamic->runpath = text_at(file, strings + entry->d_un.d_val);
    }
    VEC_CLEAR(&entries);
}

/* The file is read and not mapped: each task of a batch comes here, and unmapping interrupts other
 * processors. */
bool elf_read(const char *path, struct dynamic *dynamic)
{
    extern const ElfW(Ehdr) own __asm__("__ehdr_start"); /* the linker's name for this program's header */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    ElfW(Ehdr) header;

    *dynamic = (struct dynamic){0};
    if (!file)
        return false;
    bool native = read_at(file, 0, &header, sizeof header) &&
                  memcmp(header.e_ident, own.e_ident, EI_VERSION) == 0 && header.e_machine == own.e_machine;
    if (native)
        read_dynamic(file, &header, dynamic);
    fclose(file);
    return native;
}

void dynamic_clear(struct dynamic *dynamic)
{
    strv_clear(&dynamic->needed);
    free(dynamic->rpath);
    free(dynamic->runpath);
    *dynamic = (struct dynamic){0};
}

void elf_cached_paths(const struct image *cache, const char *soname, struct strv *paths)
{
    static const char magic[] = "glibc-ld.so.cache1.1";
    struct {
        char magic[sizeof magic - 1];
        uint32_t count, unused[6];
    } header;
    struct {
        uint32_t flags, name, path, unused[3];
    } entry;
    /* Before glibc 2.32 a table of an older format comes first. */
    const char *start = cache->data ? memmem(cache->data, cache->size, magic, sizeof header.magic) : NULL;

    if (!start)
        return;
    struct image table = {start, cache->size - (start - cache->data)};
    if (!image_copy(&table, 0, &header, sizeof header))
        return;
    for (size_t i = 0; i < header.count; i++) {
        if (!image_copy(&table, sizeof header + i * sizeof entry, &entry, sizeof entry))
            break;
        if (strcmp(image_text(&table, entry.name), soname) == 0)
            strv_add(paths, image_text(&table, entry.path));
    }
}
