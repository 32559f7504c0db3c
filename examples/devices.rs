//! Lists the devices that Hairspring finds, and says why any backend is missing.

use hairspring::{Api, Device, Runtime};

fn main() -> hairspring::Result {
    let workers = Runtime::new()?.pool().workers();
    println!("the CPU runs {} threads, counting the one that submits", workers + 1);
    for api in Api::ALL {
        match api.first_gpu() {
            Ok(index) => println!("{api} has a GPU: {api}:{index}"),
            Err(why) => println!("{why}"),
        }
        for (index, adapter) in api.adapters().unwrap_or_default().iter().enumerate() {
            println!("  {api}:{index} is {adapter}");
            println!("    {}", adapter.version);
            println!(
                "    buffers of up to {} MiB, groups of up to {}, {} f64",
                adapter.largest_buffer >> 20,
                adapter.largest_group,
                if adapter.has_f64 { "with" } else { "without" },
            );
            match Device::open(api, index) {
                Ok(_) => println!("    opens; to use it, set HAIRSPRING_BACKEND={api}:{index}"),
                Err(why) => println!("    {why}"),
            }
        }
    }
    Ok(())
}
