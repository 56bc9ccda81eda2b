// Written by scripts/fit_polynomials.py. Errors are the fits' own, in units of the last place.
#pragma once
#include "kgen/math_lanes.h"

namespace kg::math {

// exp(x) = 1 + x + x^2 p(x), to 0.23 in f32 and 0.17 in f64.
template <class V> KG_INLINE V exp_polynomial(V x) {
    if constexpr (is_single<V>) return polynomial(x, 0x1.fffffep-2f, 0x1.5554bp-3f, 0x1.555718p-5f, 0x1.1227c2p-7f, 0x1.6b71a8p-10f);
    else return polynomial(x, 0x1.0000000000005p-1, 0x1.555555555553ep-3, 0x1.55555555520e3p-5, 0x1.1111111117c14p-7, 0x1.6c16c17f3fc42p-10,
        0x1.a01a017c1bebap-13, 0x1.a019a6621e801p-16, 0x1.71de77897d7a6p-19, 0x1.28a2d86f3b805p-22, 0x1.ae86e8d49bad8p-26);
}

// 2^x = 1 + x p(x), to 0.066 in f32 and 0.047 in f64.
template <class V> KG_INLINE V exp2_polynomial(V x) {
    if constexpr (is_single<V>) return polynomial(x, 0x1.62e43p-1f, 0x1.ebfbd6p-3f, 0x1.c6af76p-5f, 0x1.3b3208p-7f, 0x1.5f0b86p-10f,
        0x1.3eb4ccp-13f);
    else return polynomial(x, 0x1.62e42fefa39efp-1, 0x1.ebfbdff82c5a4p-3, 0x1.c6b08d704a127p-5, 0x1.3b2ab6fba01b2p-7, 0x1.5d87fe78a0012p-10,
        0x1.4309130ebe981p-13, 0x1.ffcbfc5e693fcp-17, 0x1.62bfc7d7dee4fp-20, 0x1.b525354c54397p-24, 0x1.e61af3c2bd4edp-28,
        0x1.e9558cc119e1p-32);
}

// 2 atanh(x) = 2 x + x^3 p(x^2), to 0.014 in f32 and 0.011 in f64.
template <class V> KG_INLINE V log_polynomial(V x) {
    if constexpr (is_single<V>) return polynomial(x, 0x1.55557ap-1f, 0x1.995ec4p-2f, 0x1.31e3bap-2f);
    else return polynomial(x, 0x1.5555555555593p-1, 0x1.999999997f97ep-2, 0x1.249249423586bp-2, 0x1.c71c51cbdd23fp-3, 0x1.74664c9c2ebaap-3,
        0x1.39a03f8829173p-3, 0x1.2f1540ce73d8bp-3);
}

// 2 atanh(x) = 2 x + 2/3 x^3 + x^5 p(x^2), to 0.00014 in f32 and 0.0001 in f64.
template <class V> KG_INLINE V long_log_polynomial(V x) {
    if constexpr (is_single<V>) return polynomial(x, 0x1.999ap-2f, 0x1.245274p-2f, 0x1.dfa506p-3f);
    else return polynomial(x, 0x1.9999999999b36p-2, 0x1.249249245718ep-2, 0x1.c71c722e7a9b3p-3, 0x1.745ce980e497ap-3, 0x1.3b1efe6f9f536p-3,
        0x1.0f7e2eb2817aap-3, 0x1.0e533973bafeep-3);
}

// sin(x) = x + x^3 p(x^2), to 0.077 in f32 and 0.043 in f64.
template <class V> KG_INLINE V sin_polynomial(V x) {
    if constexpr (is_single<V>) return polynomial(x, -0x1.555544p-3f, 0x1.1106bp-7f, -0x1.99106cp-13f);
    else return polynomial(x, -0x1.5555555555545p-3, 0x1.111111110f28p-7, -0x1.a01a019b51c8cp-13, 0x1.71de34d0d8898p-19,
        -0x1.ae5de3340cc9fp-26, 0x1.5d6ceeb25e80bp-33);
}

// cos(x) = 1 + x^2 p(x^2), to 0.0021 in f32 and 0.00059 in f64.
template <class V> KG_INLINE V cos_polynomial(V x) {
    if constexpr (is_single<V>) return polynomial(x, -0x1.p-1f, 0x1.55554ap-5f, -0x1.6c0c08p-10f, 0x1.99d83cp-16f);
    else return polynomial(x, -0x1.p-1, 0x1.5555555555549p-5, -0x1.6c16c16c14babp-10, 0x1.a01a019c1e188p-16, -0x1.27e4f79dd36ddp-22,
        0x1.1ee9a1868589p-29, -0x1.8f87af305bd8ep-37);
}

// asin(x) = x + x^3 p(x^2), to 0.081 in f32 and 0.13 in f64.
template <class V> KG_INLINE V asin_polynomial(V x) {
    if constexpr (is_single<V>) return polynomial(x, 0x1.5555c8p-3f, 0x1.330206p-4f, 0x1.747b72p-5f, 0x1.8c415ap-6f, 0x1.5959aap-5f);
    else return polynomial(x, 0x1.555555555539p-3, 0x1.333333336e7fp-4, 0x1.6db6db427c348p-5, 0x1.f1c72c3840966p-6, 0x1.6e89f453469fbp-6,
        0x1.1c6be075ef6cbp-6, 0x1.c6fdd9de73b59p-7, 0x1.8ec25b41e5b4ap-7, 0x1.abd4da399a3d5p-8, 0x1.3ff0e744716d5p-6, -0x1.09cd4702157c6p-6,
        0x1.056b6bbf074f8p-5);
}

// atan(x) = x + x^3 p(x^2), to 0.044 in f32 and 0.041 in f64.
template <class V> KG_INLINE V atan_polynomial(V x) {
    if constexpr (is_single<V>) return polynomial(x, -0x1.55553ep-2f, 0x1.9991eap-3f, -0x1.2420fap-3f, 0x1.c092dcp-4f, -0x1.5820e8p-4f,
        0x1.da89d2p-5f, -0x1.fe56fap-6f, 0x1.6527a6p-7f, -0x1.d5546ap-10f);
    else return polynomial(x, -0x1.5555555555525p-2, 0x1.99999999954bap-3, -0x1.249249237c77cp-3, 0x1.c71c717f3f074p-4,
        -0x1.745d11a5aa1d1p-4, 0x1.3b13663daa70ap-4, -0x1.110e4e71ee687p-4, 0x1.e1bb887ac672ap-5, -0x1.ae5df57f549b9p-5,
        0x1.82d94492e39bcp-5, -0x1.59a00ef3cea22p-5, 0x1.2c26a977f6fd5p-5, -0x1.e9e2816268c9cp-6, 0x1.6820c547e7f8ep-6,
        -0x1.c75c82e2651e8p-7, 0x1.d7725aafb3148p-8, -0x1.79f25db97593dp-9, 0x1.b3983a78b6357p-11, -0x1.3ee27f2e666bbp-13,
        0x1.bb69a1adce1e9p-17);
}

// tanh(x) = x + x^3 p(x^2), to 0.076 in f32 and 0.092 in f64.
template <class V> KG_INLINE V tanh_polynomial(V x) {
    if constexpr (is_single<V>) return polynomial(x, -0x1.555532p-2f, 0x1.110704p-3f, -0x1.b838ap-5f, 0x1.5211c4p-6f, -0x1.758facp-8f);
    else return polynomial(x, -0x1.55555555554ffp-2, 0x1.111111110aca3p-3, -0x1.ba1ba1b504c03p-5, 0x1.664f477a9f98fp-6,
        -0x1.226e1626bd83p-7, 0x1.d6cf277a1fa3cp-9, -0x1.7d689dd82e906p-10, 0x1.3365f3239e115p-11, -0x1.df548e3ab795p-13,
        0x1.438f322d0d8bbp-14, -0x1.0da3a1bc60dadp-16);
}

// erf(x) = x + x p(x^2), to 0.022 in f32 and 0.14 in f64.
template <class V> KG_INLINE V erf_polynomial(V x) {
    if constexpr (is_single<V>) return polynomial(x, 0x1.06eba8p-3f, -0x1.81274p-2f, 0x1.ce2d52p-4f, -0x1.b7fec4p-6f, 0x1.542fecp-8f,
        -0x1.a5197ap-11f, 0x1.4c5cb4p-14f);
    else return polynomial(x, 0x1.06eba8214db68p-3, -0x1.812746b0379b5p-2, 0x1.ce2f21a040bp-4, -0x1.b82ce311f6fa1p-6, 0x1.565bccf9069a5p-8,
        -0x1.c02db03fa4fd6p-11, 0x1.f9a2bb43b529fp-14, -0x1.f4ca5b33e92fp-17, 0x1.b9807a31aaedep-20, -0x1.5c0ba4ae9be06p-23,
        0x1.d73ca28052261p-27, -0x1.ac17d31df3949p-31);
}

// 1 - erf(1 + x) = exp(p(x)), to 0.13 in f32 and 0.067 in f64.
template <class V> KG_INLINE V erfc_polynomial(V x) {
    if constexpr (is_single<V>) return polynomial(x, -0x1.d97fcp+0f, -0x1.51c99ep+1f, -0x1.afaec8p-1f, -0x1.53a776p-5f, 0x1.423c1ep-7f,
        -0x1.d4e1dap-10f, 0x1.726bap-13f);
    else return polynomial(x, -0x1.d97fbf27aa2a1p+0, -0x1.51c9b0006c228p+1, -0x1.afabc11a2a87ep-1, -0x1.5477f09a29a6bp-5,
        0x1.48c9d38f6100ep-7, -0x1.033f5b64019ccp-9, 0x1.f1b095c54dc28p-13, 0x1.b9280bac1f7e2p-16, -0x1.c84874c7d1916p-16,
        0x1.446a51d37a48ep-17, -0x1.1dc2b1a667d2ap-19, 0x1.b39771d8aae0ep-23, 0x1.fae569a9ca4f8p-25, -0x1.21f6a8b9616cap-25,
        0x1.27e9e3740817bp-27, -0x1.6ef4c7fbd63cfp-30, 0x1.09ed7a6ca9fb3p-33, -0x1.5b78246c39df3p-38);
}

}  // namespace kg::math
