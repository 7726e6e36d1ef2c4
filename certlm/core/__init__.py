"""The trusted core. With certlm_lemmas, it is all that decides a verdict or rounds an enclosure."""
