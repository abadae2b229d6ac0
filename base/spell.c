/* Edit distance between short words, with letter case ignored and a swap counted as one edit. */
#include "base/spell.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

enum {
    LONGEST_WORD = 40
};

static int same(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

static size_t distance(const char *a, size_t a_len, const char *b, size_t b_len)
{
    unsigned char cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = { 0 };

    for (size_t i = 0; i <= a_len; i++) {
        for (size_t j = 0; j <= b_len; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            int best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;

            best = MIN(best, cost[i - 1][j - 1] + !same(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_len][b_len];
}

void spelling_offer(struct spelling *s, const char *word)
{
    size_t typed_len = strlen(s->typed), word_len = strlen(word);

    if (typed_len > LONGEST_WORD || word_len > LONGEST_WORD)
        return;
    size_t edits = distance(s->typed, typed_len, word, word_len);

    if (typed_len >= 3 && strncasecmp(s->typed, word, typed_len) == 0)
        edits = MIN(edits, 1);
    if (edits <= (MAX(typed_len, word_len) + 2) / 3 && (!s->best || edits < s->distance)) {
        s->best = word;
        s->distance = edits;
    }
}
