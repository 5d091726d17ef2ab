/* Max-pooling of maps with their channels last, in whole vectors. A winner is a tap's number, in one byte. */

typedef unsigned char bytes __attribute__((vector_size(LANES), aligned(1), may_alias));

TUNED int pool_forward(Window s, const float *x, float *y, unsigned char *winners) {
    Links l = link_places(s);
    if (!l.terms) return 0;
    for (whole sample = 0, at = 0; sample < s.batch; sample++, x += l.in_places * s.channels)
        for (const int *sources = l.sources; sources < l.targets; sources += l.taps)
            for (whole c = 0; c < s.channels; c += LANES, at += LANES) {
                int tap = 0;
                while (sources[tap] < 0) tap++;
                vector best = AT(x + sources[tap] * s.channels + c);
                mask winner = (mask){0} + tap;
                while (++tap < l.taps)
                    if (sources[tap] >= 0) {
                        vector value = AT(x + sources[tap] * s.channels + c);
                        mask wins = BEATS(value, best);
                        best = (vector)WHERE(wins, value, best);
                        winner = WHERE(wins, (mask){0} + tap, winner);
                    }
                AT(y + at) = best;
                *(bytes *)(winners + at) = __builtin_convertvector(winner, bytes);
            }
    free(l.terms);
    return 1;
}

TUNED int pool_backward(Window s, const unsigned char *winners, const float *dy, float *dx) {
    Links l = link_places(s);
    if (!l.terms) return 0;
    for (whole sample = 0; sample < s.batch; sample++)
        for (whole place = 0; place < l.in_places; place++, dx += s.channels) {
            whole count = 0;
            for (whole tap = 0; tap < l.taps; tap++) {
                whole target = l.targets[place * l.taps + tap];
                l.terms[count] = (Term){(sample * l.out_places + target) * s.channels, tap};
                count += target >= 0;
            }
            for (whole c = 0; c < s.channels; c += LANES) {
                vector sum = {0};
                for (const Term *term = l.terms; term < l.terms + count; term++) {
                    mask winner = __builtin_convertvector(*(bytes *)(winners + term->a + c), mask);
                    sum += UNLESS(winner != (int)term->b, AT(dy + term->a + c));
                }
                AT(dx + c) = sum;
            }
        }
    free(l.terms);
    return 1;
}
