// Prints cuda-host-casts.txt: what the CUDA headers' host code gives for every float32, as runs.
//     g++ -O2 -I"$CUDA_HOME/include" record_cuda_host.cpp && ./a.out > cuda-host-casts.txt
#include <cstdint>
#include <cstdio>
#include <cstring>

#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>

template <typename Convert> void record(const char *format, Convert convert) {
    int previous = -1;
    uint32_t pattern = 0;
    do {
        float x;
        std::memcpy(&x, &pattern, sizeof x);
        int code = convert(x);
        if (code != previous)
            std::printf("%s %08X %02X\n", format, pattern, previous = code);
    } while (++pattern);
}

int main() {
    record("e2m1", [](float x) { return __nv_cvt_float_to_fp4(x, __NV_E2M1, cudaRoundNearest); });
    record("e2m3", [](float x) { return __nv_cvt_float_to_fp6(x, __NV_E2M3, cudaRoundNearest); });
    record("e3m2", [](float x) { return __nv_cvt_float_to_fp6(x, __NV_E3M2, cudaRoundNearest); });
    record("e8m0",
           [](float x) { return __nv_cvt_float_to_e8m0(x, __NV_SATFINITE, cudaRoundPosInf); });
}
