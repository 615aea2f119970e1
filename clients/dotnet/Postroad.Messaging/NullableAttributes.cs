// Mono's compiler does not know `string?`, so this source marks what may be null with attributes,
// which the SDK's compiler checks in the same way. .NET Framework lacks them.
#if NETFRAMEWORK
namespace System.Diagnostics.CodeAnalysis
{
    internal sealed class AllowNullAttribute : Attribute
    {
    }

    internal sealed class MaybeNullAttribute : Attribute
    {
    }
}
#endif
