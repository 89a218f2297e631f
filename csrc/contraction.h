/* A product is rounded before it is added to, whatever the compiler's default: GCC and Clang would
 * otherwise fuse the two wherever the CPU can. This comes before any function is defined. */
#if defined(__clang__)
#pragma STDC FP_CONTRACT OFF
#elif defined(__GNUC__)
#pragma GCC optimize("fp-contract=off")
#elif defined(_MSC_VER)
#pragma fp_contract(off)
#else
#pragma STDC FP_CONTRACT OFF
#endif
