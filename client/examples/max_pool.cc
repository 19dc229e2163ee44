#include <opserve/client.h>

#include <iostream>

int main(int argc, char** argv) {
  using namespace opserve::client;
  const Client client(argc > 1 ? argv[1] : "127.0.0.1:8001");
  const Init x{{DType::kFloat32, {1, 1, 4, 4}}, "arange"};
  const Tensor y = client.Call("MaxPool", {x}, {{"kernel_size", 2}, {"stride", 2}});
  for (const double value : y.Download().ToDoubles()) std::cout << value << '\n';
}
