// As a plugin of another version starts. With UNNAMED, a library that is no plugin at all.

#ifdef UNNAMED
const int something_else = 1;
#else
const int opserve_plugin = 999;
#endif
