/* libpmix cannot take over a socket, so it listens on a port of its own, to which the tools' bytes are
 * passed.
 *
 *     tool ── listener ── libpmix's server ── upcall ── head */
#include "supervisor/pmix/tools.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <unistd.h>

#include "lib/os/loop.h"
#include "lib/os/private_dir.h"
#include "supervisor/pmix/proxy/frames.h"
#include "supervisor/pmix/proxy/port.h"
#include "supervisor/pmix/server.h"
#include "supervisor/pmix/tool_queries.h"

/* libpmix keeps `queries` until `done` is called. */
struct tool_query {
    const pmix_query_t *queries;
    size_t count;
    pmix_info_cbfunc_t done;
    void *arg;
    struct infos results;
};

struct pmix_tools {
    struct pmix_tools_config config;
    struct event_base *loop;
    struct inbox *inbox;
    char *tools_name; /* with a number, the namespace of a tool that has none */
    uint32_t tool_count;
    in_port_t port;
    VEC(struct tool_query *) waiting;
};

/* Upcalls carry no context. */
static struct pmix_tools the_tools;

static void upcall_tool_connected(pmix_info_t *info, size_t count, pmix_tool_connection_cbfunc_t done,
                                  void *arg)
{
    const char *own_name = info_text(info_find(info, count, PMIX_NSPACE));
    const pmix_info_t *own_rank = info_find(info, count, PMIX_RANK);
    char *name = xasprintf("%s-%u", the_tools.tools_name, ++the_tools.tool_count);
    pmix_proc_t proc =
        to_pmix_proc(own_name ? own_name : name, own_name && own_rank ? own_rank->value.data.rank : 0);

    done(PMIX_SUCCESS, &proc, arg);
    free(name);
}

static void queue_query(void *query)
{
    VEC_PUSH(&the_tools.waiting, query);
    if (the_tools.waiting.count == 1)
        the_tools.config.ask_for_table(the_tools.config.ctx);
}

static pmix_status_t upcall_query(pmix_proc_t *caller, pmix_query_t *queries, size_t count,
                                  pmix_info_cbfunc_t done, void *arg)
{
    struct tool_query query = {.queries = queries, .count = count, .done = done, .arg = arg};

    inbox_post(the_tools.inbox, queue_query, xmemdup(&query, sizeof query));
    return PMIX_SUCCESS;
}

static void query_free(void *arg)
{
    infos_clear(&((struct tool_query *)arg)->results);
    free(arg);
}

void pmix_tools_answer(struct pmix_tools *tools, const ProcessTable *table)
{
    VEC_EACH (each, &tools->waiting) {
        struct tool_query *query = *each;
        pmix_status_t status = tool_queries_answer(query->queries, query->count, table, &query->results);

        query->done(status, query->results.items, query->results.count, query->arg, query_free, query);
    }
    VEC_CLEAR(&tools->waiting);
}

static void on_input(struct bufferevent *from, void *to)
{
    bufferevent_write_buffer(to, bufferevent_get_input(from));
}

static void on_closed(struct bufferevent *socket, short what, void *other)
{
    bufferevent_free(socket);
    bufferevent_free(other);
}

/* Workaround for libpmix before 6.1, which refuses a newer tool because it does not know the name of its
 * encoding. That encoding only adds types, none of which these queries use, so the tool is given the older
 * name. */
static void rename_encoding(char *handshake, size_t size)
{
    static const char newer[] = "\0v61", older[] = "\0v41";
    char *name = memmem(handshake, size, newer, sizeof newer);

    if (name && libpmix.version < LIBPMIX_VERSION(6, 1, 0))
        memcpy(name, older, sizeof older);
}

static void on_handshake(struct bufferevent *tool, void *server)
{
    struct evbuffer *input = bufferevent_get_input(tool);
    char *data = (char *)evbuffer_pullup(input, -1);
    struct client_handshake ignored;

    if (client_handshake_parse(data, evbuffer_get_length(input), &ignored) == HANDSHAKE_PARTIAL)
        return;
    rename_encoding(data, evbuffer_get_length(input));
    bufferevent_setcb(tool, on_input, NULL, on_closed, server);
    on_input(tool, server);
}

static void on_connection(evutil_socket_t listener, short what, void *arg)
{
    const struct pmix_tools *tools = arg;
    int tool = port_accept(listener), server = tool < 0 ? -1 : port_connect(tools->port);

    if (tool < 0 && errno != EAGAIN) /* it would be ready again at once, for ever */
        die_of_errno("accept a PMIx tool");
    if (tool >= 0 && server < 0)
        close(tool);
    if (server < 0)
        return;
    struct bufferevent *ends[] = {bufferevent_socket_new(tools->loop, tool, BEV_OPT_CLOSE_ON_FREE),
                                  bufferevent_socket_new(tools->loop, server, BEV_OPT_CLOSE_ON_FREE)};
    for (int i = 0; i < 2; i++) {
        bufferevent_setcb(ends[i], i ? on_input : on_handshake, NULL, on_closed, ends[!i]);
        bufferevent_enable(ends[i], EV_READ);
    }
}

static pmix_status_t initialize(const char *name, const char *dir)
{
    struct {
        pmix_server_module_t module;
        void *newer_upcalls[32]; /* newer libraries copy a longer struct */
    } padded = {.module = {.query = upcall_query, .tool_connected = upcall_tool_connected}};
    struct infos settings = {0};

    infos_add(&settings, PMIX_SERVER_NSPACE, name, PMIX_STRING);
    infos_add_rank(&settings, PMIX_SERVER_RANK, 0);
    infos_add(&settings, PMIX_SERVER_TOOL_SUPPORT, &(bool){true}, PMIX_BOOL);
    infos_add(&settings, PMIX_SERVER_TMPDIR, dir, PMIX_STRING);
    infos_add(&settings, PMIX_SYSTEM_TMPDIR, dir, PMIX_STRING);
    infos_add(&settings, PMIX_TCP_DISABLE_IPV6, &(bool){true}, PMIX_BOOL);

    pmix_status_t status = libpmix.server_init(&padded.module, settings.items, settings.count);
    infos_clear(&settings);
    return status;
}

/* The files in which libpmix names its own port would only lead tools past the launcher, so they go at once.
 */
static bool start_libpmix(struct pmix_tools *tools, struct error *err)
{
    struct private_dir dir;

    if (!libpmix_open(tools->config.libpmix, NULL, err))
        return false;
    private_dir_init(&dir, getenv("TMPDIR"));
    bool made = private_dir_make(&dir, dir.path, err);
    pmix_status_t status = made ? initialize(tools->config.name, dir.path) : PMIX_ERROR;
    private_dir_clear(&dir);
    if (status == PMIX_SUCCESS)
        tools->port = server_port(tools->config.name, 0);
    else if (made)
        error_set(err, "libpmix cannot start its server: %s", libpmix.Error_string(status));
    return status == PMIX_SUCCESS;
}

struct pmix_tools *pmix_tools_start(struct event_base *loop, const struct pmix_tools_config *config,
                                    struct error *err)
{
    struct pmix_tools *tools = &the_tools;

    *tools = (struct pmix_tools){
        .config = *config, .loop = loop, .inbox = inbox_new(loop), .tools_name = xstrdup(config->name)};
    port_refuse_unknown_users();
    server_set_environment();
    if (!start_libpmix(tools, err))
        return NULL;
    event_add(event_new(loop, config->listener, EV_READ | EV_PERSIST, on_connection, tools), NULL);
    return tools;
}
