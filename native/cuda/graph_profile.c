#include "graph_profile.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/journal.h"

#define MAX_PROFILES 8192
/* Each gets a record in every replay. */
#define MAX_TRANSFERS 128
#define MAX_GROUPS 8192
/* What tracing a node adds to a replay: mostly to its launch, and a little on the device. */
#define COST_OF_NODE (1 * MICROSECONDS)
#define INFLATION_OF_NODE 200
/* A longer gap between nodes is a wait for something that CUPTI does not report. */
#define MIN_PAUSE (5 * MICROSECONDS)

static uint32_t config_id(const struct node *node) { return node->config ? node->config->id : 0; }

uint64_t signature_of(const struct node_list *list) {
    uint64_t sum = list->count;
    for (const struct node *node = list->nodes; node < list->nodes + list->count; node++)
        sum += hash_step(hash_step(hash_step(1, node->kind), config_id(node)), node->bytes);
    return sum;
}

#define COMPARE(a, b) ((a) != (b) ? ((a) > (b) ? 1 : -1) : 0)

static int by_start(const void *first, const void *second) {
    return COMPARE(((const struct node *)first)->start, ((const struct node *)second)->start);
}

static int by_group(const void *first, const void *second) {
    const struct node *a = first, *b = second;
    return COMPARE(config_id(a), config_id(b)) ?: COMPARE(a->kind, b->kind) ?: COMPARE(a->bytes, b->bytes);
}

static bool opens_group(const struct node *nodes, uint32_t i) {
    return !i || !nodes[i].config || nodes[i].config != nodes[i - 1].config;
}

struct graph_profile *profile_new(struct node_list *list, uint32_t device) {
    static unsigned made;
    uint32_t groups = 0, kernels = 0;
    qsort(list->nodes, list->count, sizeof *list->nodes, by_group);
    for (uint32_t i = 0; i < list->count; i++) {
        groups += opens_group(list->nodes, i);
        kernels += list->nodes[i].config != NULL;
    }
    if (!kernels || list->count - kernels > MAX_TRANSFERS || groups > MAX_GROUPS ||
        made == MAX_PROFILES)
        return NULL;
    struct graph_profile *profile = calloc(1, sizeof *profile + groups * sizeof *profile->groups);
    if (!profile)
        return NULL;
    made++;
    profile->signature = signature_of(list);
    profile->device = device;
    profile->kernels = kernels;
    profile->transfer_count = list->count - kernels;
    for (uint32_t i = 0; i < list->count; i++) {
        const struct node *node = &list->nodes[i];
        if (opens_group(list->nodes, i))
            profile->groups[profile->group_count++] =
                (struct node_group){node->config, node->kind, 0, node->bytes, 0};
        profile->groups[profile->group_count - 1].count++;
    }
    return profile;
}

/* Branches overlap, so these are unions. */
static void add_spans(struct graph_profile *profile, struct node_list *list, double weight) {
    qsort(list->nodes, list->count, sizeof *list->nodes, by_start);
    uint64_t first = list->nodes[0].start, busy_until = first, kernels_until = first;
    uint64_t busy = 0, in_kernels = 0, pauses = 0;
    for (const struct node *node = list->nodes; node < list->nodes + list->count; node++) {
        if (node->start > busy_until + MIN_PAUSE)
            pauses += node->start - busy_until;
        if (node->end > busy_until) {
            busy += node->end - (node->start > busy_until ? node->start : busy_until);
            busy_until = node->end;
        }
        if (node->config && node->end > kernels_until) {
            in_kernels += node->end - (node->start > kernels_until ? node->start : kernels_until);
            kernels_until = node->end;
        }
    }
    profile->span += weight * (double)(busy_until - first);
    profile->in_kernels += weight * (double)in_kernels;
    profile->in_transfers += weight * (double)(busy - in_kernels);
    /* The graph's own pauses are in every sample, and the tracer's hiccups are not. */
    bool is_less = profile->weight && profile->last_pauses < pauses;
    profile->in_pauses += weight * (double)(is_less ? profile->last_pauses : pauses);
    profile->last_pauses = pauses;
}

void profile_add_sample(struct graph_profile *profile, struct node_list *list, double weight) {
    for (uint32_t i = 0; i < list->count; i++)
        if (!list->nodes[i].start || list->nodes[i].end < list->nodes[i].start)
            return;
    add_spans(profile, list, weight);
    qsort(list->nodes, list->count, sizeof *list->nodes, by_group);
    for (uint32_t i = 0, groups = 0; i < list->count; i++) {
        groups += opens_group(list->nodes, i);
        if (groups <= profile->group_count) /* signatures may collide */
            profile->groups[groups - 1].time +=
                weight * (double)(list->nodes[i].end - list->nodes[i].start);
    }
    profile->weight += weight;
}

void profile_forget_times(struct graph_profile *profile) {
    profile->weight = profile->journaled_weight = profile->span = 0;
    profile->in_kernels = profile->in_transfers = profile->in_pauses = 0;
    for (uint32_t i = 0; i < profile->group_count; i++)
        profile->groups[i].time = 0;
    profile->timed_whole = 0;
}

static uint64_t mean(const struct graph_profile *profile, double sum) {
    return profile->weight ? (uint64_t)(sum / profile->weight) : 0;
}

uint64_t profile_kernels_time(const struct graph_profile *profile, uint64_t span) {
    uint64_t others = mean(profile, profile->in_transfers + profile->in_pauses);
    uint64_t traced = others < span ? span - others : span / 2;
    uint64_t inflation = profile->kernels * INFLATION_OF_NODE;
    uint64_t untraced = traced - (inflation < traced / 5 ? inflation : traced / 5);
    /* The gaps between them are idle time, unless they are the tracer's. */
    double most = profile->span ? (double)span * profile->in_kernels / profile->span : 0;
    return most && most < (double)untraced ? (uint64_t)most : untraced;
}

uint64_t profile_transfer_time(const struct graph_profile *profile, uint32_t index) {
    return mean(profile, profile->groups[index].time);
}

bool profile_suits_whole(const struct graph_profile *profile, bool is_whole_now) {
    uint64_t cost = (profile->kernels + profile->transfer_count) * COST_OF_NODE;
    double slack = is_whole_now ? 2 : 1; /* so that it does not go to and fro */
    return mean(profile, profile->in_kernels) &&
           (double)mean(profile, profile->span) < slack * 100 * (double)cost &&
           profile->in_pauses < slack * 0.1 * profile->span &&
           profile->in_transfers < slack * 0.25 * profile->span;
}

/* Tracing adds as much to a tiny kernel as to a long one, so each gives back the same. */
static double untraced_time(const struct graph_profile *profile, uint32_t index) {
    const struct node_group *group = &profile->groups[index];
    double traced = (double)mean(profile, group->time);
    uint64_t together = profile_kernels_time(profile, mean(profile, profile->span));
    double added = (double)mean(profile, profile->in_kernels) - (double)together;
    double own = added * group->count / profile->kernels;
    return traced - (own < traced / 2 ? own : traced / 2);
}

bool profile_publish(struct graph_profile *profile) {
    static unsigned named;
    if (!profile->config) {
        char name[64];
        snprintf(name, sizeof name, "(graph %u of %u kernel%s)", ++named, profile->kernels,
                 profile->kernels == 1 ? "" : "s");
        if (!(profile->config = config_named(name, profile->device)))
            return false;
    }
    /* Seldom enough for a run of any length, and not for each of its first replays. */
    if (profile->journaled_weight && profile->weight < 1.2 * profile->journaled_weight + 100)
        return true;
    profile->journaled_weight = profile->weight;
    struct entry entry;
    entry_begin(&entry, "graph");
    entry_int(&entry, "id", profile->config->id);
    entry_open_list(&entry, "kernels");
    double traced = 0, untraced = 0;
    for (uint32_t i = profile->transfer_count; i < profile->group_count; i++) {
        double time = untraced_time(profile, i);
        traced += profile->groups[i].time;
        untraced += time;
        entry_open_list(&entry, NULL);
        entry_int(&entry, NULL, profile->groups[i].config->id);
        entry_int(&entry, NULL, profile->groups[i].count);
        entry_int(&entry, NULL, (int64_t)time);
        entry_close_list(&entry);
    }
    entry_close_list(&entry);
    /* They overlap as much as they did. */
    entry_int(&entry, "busy", (int64_t)(untraced * profile->in_kernels / traced) ?: 1);
    entry_write(&entry);
    return true;
}
