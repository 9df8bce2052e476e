#include "pool/api.h"
#include "pool/block.h"

#define FIRST_ADDRESS (UINT64_C(1) << 40)
#define ADDRESS_SPACE (UINT64_C(1) << 63)
#define PAGE (2 * NB_MIB)

static uint64_t reserve(void *context, uint64_t bytes) {
    nb_fake_memory *memory = context;
    if (bytes > ADDRESS_SPACE - memory->next_offset) return 0;
    if (memory->used_bytes + bytes > memory->capacity_bytes) return 0;
    uint64_t address = FIRST_ADDRESS + memory->next_offset;
    memory->next_offset += nb_round_up(bytes, PAGE);
    memory->used_bytes += bytes;
    return address;
}

static void release(void *context, uint64_t address, uint64_t bytes) {
    (void)address;
    nb_fake_memory *memory = context;
    memory->used_bytes -= bytes;
}

nb_pool_backing nb_fake_memory_backing(nb_fake_memory *memory) {
    return (nb_pool_backing){.context = memory, .reserve = reserve, .release = release};
}
