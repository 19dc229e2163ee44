/* The public API alone. Inside its namespace, -fvisibility=hidden leaves only OPSERVE_API. */
{
  global:
    _ZN7opserve6client*;
    _ZNK7opserve6client*;
    _ZT[ISV]N7opserve6client5ErrorE;
  local:
    *;
};
