#include "model.h"

enum {
    TEXT_SIZE = 131071,
    LONG_LINE = 40000,
};

struct world *sim_world_named(const struct sim *sim, const char *name)
{
    const char *id = strrchr(name, '@');

    return id ? map_get(&sim->worlds, strtoul(id + 1, NULL, 10)) : NULL;
}

void sim_clear(struct sim *sim)
{
    agenda_clear(&sim->agenda);
    network_clear(&sim->network);
    map_clear(&sim->worlds, NULL);
    map_clear(&sim->verdicts, NULL);
    VEC_CLEAR(&sim->hosts);
    VEC_CLEAR(&sim->programs);
    VEC_CLEAR(&sim->jobs);
    VEC_CLEAR(&sim->cues);
}

void ledger_sent(struct ledger *ledger, struct blob *message)
{
    VEC_PUSH(&ledger->messages, blob_ref(message));
}

bool ledger_expects(const struct ledger *ledger, const uint8_t *data, size_t size)
{
    const struct blob *oldest = ledger_is_settled(ledger) ? NULL : ledger->messages.items[ledger->arrived];

    return oldest && oldest->size == size && (oldest->data == data || memcmp(oldest->data, data, size) == 0);
}

Msg *ledger_arrived(struct ledger *ledger, const struct actor *receiver, const uint8_t *data, size_t size)
{
    EXPECT(receiver, ledger_expects(ledger, data, size), "a message was lost, doubled, changed or overtaken");

    Msg *msg = msg_unpack(data, size);
    EXPECT(receiver, msg, "a message cannot be decoded");
    blob_unref(ledger->messages.items[ledger->arrived++]);
    return msg;
}

bool ledger_is_settled(const struct ledger *ledger)
{
    return ledger->arrived == ledger->messages.count;
}

void ledger_clear(struct ledger *ledger)
{
    while (!ledger_is_settled(ledger))
        blob_unref(ledger->messages.items[ledger->arrived++]);
    VEC_CLEAR(&ledger->messages);
}

const char *text_at(uint64_t position, size_t *size)
{
    static char text[TEXT_SIZE];
    size_t offset = position % TEXT_SIZE;

    if (!text[0]) {
        struct agenda dice = {0};

        for (size_t i = 0; i < TEXT_SIZE; i++)
            text[i] = i < TEXT_SIZE - LONG_LINE && percent(&dice, 2) ? '\n' : (char)between(&dice, ' ', '~');
    }
    *size = *size < TEXT_SIZE - offset ? *size : TEXT_SIZE - offset;
    return text + offset;
}

bool text_matches(uint64_t position, const uint8_t *data, size_t size)
{
    for (size_t done = 0, piece; done < size; done += piece) {
        piece = size - done;

        const char *text = text_at(position + done, &piece);
        if (memcmp(text, data + done, piece) != 0)
            return false;
    }
    return true;
}
