/* Two CUDA kernels that only take time. */
#pragma once

/* void ns::spin<1>(unsigned long): lasts that many nanoseconds by the device's clock. */
#define SPIN "_ZN2ns4spinILi1EEEvm"
#define ENTRY(name)                                                                                \
    ".visible .entry " name "(.param .u64 length) {\n"                                             \
    "  .reg .u64 end, time; .reg .pred more;\n"                                                    \
    "  ld.param.u64 end, [length]; mov.u64 time, %globaltimer;\n"                                  \
    "  add.u64 end, end, time;\n"                                                                  \
    "again: mov.u64 time, %globaltimer; setp.lt.u64 more, time, end;\n"                            \
    "  @more bra again; ret; }\n"
static const char *assembly =
    ".version 7.0\n.target sm_75\n.address_size 64\n" ENTRY(SPIN) ENTRY("long_spin");
