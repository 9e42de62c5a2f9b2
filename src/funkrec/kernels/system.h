/* Atomic counters and processor detection, for GCC, Clang and MSVC. */
#ifndef FUNKREC_SYSTEM_H
#define FUNKREC_SYSTEM_H
#include <stdint.h>

#ifdef _MSC_VER
#include <intrin.h>
#define NOMINMAX
#include <windows.h>
#define atomic_take(counter) _InterlockedExchangeAdd64(counter, 1)
#define atomic_read(counter) _InterlockedOr64(counter, 0)
#define atomic_publish(counter, value) _InterlockedExchange64(counter, value)
#define yield_thread() SwitchToThread()
#define has_avx2() IsProcessorFeaturePresent(PF_AVX2_INSTRUCTIONS_AVAILABLE)
#define has_avx512() IsProcessorFeaturePresent(PF_AVX512F_INSTRUCTIONS_AVAILABLE)
#else
#include <sched.h>
#define atomic_take(counter) __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED)
#define atomic_read(counter) __atomic_load_n(counter, __ATOMIC_ACQUIRE)
#define atomic_publish(counter, value) __atomic_store_n(counter, value, __ATOMIC_RELEASE)
#define yield_thread() sched_yield()
#ifdef __x86_64__
#define has_avx2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define has_avx512() (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq"))
#else
#define has_avx2() 0
#define has_avx512() 0
#endif
#endif
#endif
